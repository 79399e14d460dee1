from lrd import reproduction

for claim, holds, evidence in reproduction.claims(reproduction.read("methods")):  # or read(part, "out")
    print(holds, claim, evidence)
