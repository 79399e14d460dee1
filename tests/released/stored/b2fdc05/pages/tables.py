from utpa_sim.tables import read_table

text = b"# Gauge 7\n# day level\n1 3.1\n2 -99.99\n3 5.2\n4 5.8\n"
table = read_table(text, missing=-99.99)  # or a path, an open binary file, or a pandas DataFrame
print(table.summary())
names, values, notices = table.select("day", "level")
print(values.shape)  # (3, 2)
