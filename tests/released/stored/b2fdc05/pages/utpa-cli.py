from dataclasses import replace

import utpa_sim as ut
from utpa_sim.formula import Calculation, Quantity, first_order
from utpa_sim.studies import Observations, Study
from utpa_sim.tables import read_table

power = Calculation("V^2 / R", {"V": "5 ± 0.1", "R": "uniform(95, 105)"})
print(ut.evaluate(power.uncertain()), first_order(power).sd)

table = read_table(b"Dose;Response\n0;0,1\n1;0,9\n2;1,4\n3;1,6\n4;1,7\n")  # or a path
names, values, notices = table.select("dose", "response")
study = Study.suited_to(Observations(names, values), "matern52").optimized()
print(replace(study, inputs=(Quantity("2 ± 0.5"),)).propagate())
