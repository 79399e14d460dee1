import numpy as np
import utpa_sim as ut

a, b = ut.correlate([ut.uniform(1, 2), ut.lognormal(0, 0.5)], 0.6)
print(ut.correlation(a, b, r=128))  # 0.55
print(ut.evaluate(ut.root(lambda x: x**3 + a * x - b, 0, 20), r=128).median())  # 0.56

x = ut.uniform(-np.pi, np.pi, size=3)
s = ut.sensitivity(np.sin(x[0]) + 7 * np.sin(x[1]) ** 2 + 0.1 * x[2] ** 4 * np.sin(x[0]), x)
print(s.first, s.total)  # [0.31 0.44 0.00] [0.56 0.44 0.24]

p, q = ut.normal(0, 2), ut.normal(0, 1)
both = ut.joint({"s": p + q, "d": p - q})
print(both.correlation[0, 1], both.region(0.95).k)  # 0.600, 2.45
print(ut.evaluate(both["s"] - both["d"]).std())  # 2.000

from utpa_sim import formula

pair = formula.Calculation("s = a + b; d = a - b; s, d", {"a": "0 ± 2", "b": "1.0(1)"})
formula.report(pair, unit="mm").save("pair.html")
print(formula.budget(pair.only("d")).standard_uncertainty)  # 2.002
print(formula.budget(pair.then("k * (s - d)", {"k": "3"})).standard_uncertainty)  # 0.600
