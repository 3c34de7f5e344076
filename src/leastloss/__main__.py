from leastloss.cli import main

main()
