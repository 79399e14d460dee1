import utpa_sim as ut

readings = [
    [138.519, 100.11],  # the reference in Ω, the display in °C
    [138.526, 100.13],
    [138.531, 100.14],
    [138.524, 100.13],
    [138.515, 100.10],
    [138.521, 100.12],
]
R, shown = ut.from_readings(readings)

R0 = ut.from_certificate(100.012, 0.004, k=2)  # the reference at 0 °C, in Ω
meter = ut.from_certificate(0, 0.003, k=2)  # the ohmmeter's error
bath = ut.from_quantiles(-0.01, 0.01)  # the difference between the two places: 90 % sure, in °C
step = ut.uniform(-0.005, 0.005)  # the display's resolution

reference = ut.root(lambda t: R0 * (1 + 3.9083e-3 * t - 5.775e-7 * t**2) - (R + meter), 0, 200)
correction = reference + bath - (shown + step)

inputs = {"R0": R0, "R": R, "meter": meter, "bath": bath, "shown": shown, "step": step}
budget = ut.budget(correction, inputs, name="correction", r=256)
print(budget.value, budget.standard_uncertainty, budget.coverage_factor)  # -0.1202, 0.0108, 1.96
print(budget["R0"].coefficient, budget["R0"].contribution)  # -3.651, 0.0073
print(budget["R0"].first, budget["bath"].first, budget["R"].first)  # 0.46, 0.32, 0.02

R_alone, shown_alone = (ut.from_readings(column) for column in zip(*readings))
print(ut.budget(2.636 * R_alone - shown_alone).standard_uncertainty)  # 0.0085
print(ut.budget(2.636 * R - shown).standard_uncertainty)  # 0.0013

assert budget.verdict.adequate
print(budget.statement("°C"))

report = ut.Report(budget, title="Thermometer 17 at 100 °C", unit="°C", notes=["Six pairs of readings."])
report.save("thermometer.html")  # one page, to print or to file
report.save("thermometer.xlsx")  # the same tables, with all their digits

first, second = ut.normal(99.80, 0.003) + correction, ut.normal(100.40, 0.003) + correction
print(
    ut.budget(first, r=64).standard_uncertainty, ut.budget(second - first, r=64).standard_uncertainty
)  # 0.011, 0.004
