from nestfold.cli import main

main()
