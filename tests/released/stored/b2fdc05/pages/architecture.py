import numpy as np
import utpa_sim as ut

x = ut.normal(0, 2)
y = np.sin(x) * x + ut.uniform(-1, 1) * ut.normal(1, 0.1)
print(ut.evaluate(y, r=1024).method.split(":")[0])  # 1024, 3: the atoms and the stages
