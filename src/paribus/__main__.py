from paribus.cli.app import main

main()
