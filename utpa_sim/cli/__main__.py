from utpa_sim.cli import main

main()
