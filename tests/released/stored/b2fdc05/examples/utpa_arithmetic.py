"""A voltage divider whose two resistors drift together with temperature. Will it stay in tolerance?"""

import utpa_sim as ut

temperature = ut.triangular(-10, 25, 70)
upper = ut.uniform(9.9e3, 10.1e3) * (1 + ut.normal(100e-6, 30e-6) * (temperature - 25))
lower = ut.uniform(4.653e3, 4.747e3) * (1 + ut.normal(100e-6, 30e-6) * (temperature - 25))
supply = ut.normal(5, 0.02)
output = supply * lower / (upper + lower)

result = ut.evaluate(output, r=256)
print(result)
print(f"estimated W1 error: {result.error:.1g} V")

out_of_tolerance = abs(output - 1.6) > 0.02
print(f"out of tolerance: {ut.probability(out_of_tolerance, r=256):.1%}")
print(f"supply when the output is high: {ut.evaluate(supply.given(output > 1.62), r=256).mean():.3f} V")
print(f"correlation of the resistors: {ut.correlation(upper, lower, r=256):.2f}")
