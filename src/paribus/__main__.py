from paribus.cli.app import run

run()
