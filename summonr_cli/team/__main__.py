from summonr_cli.team import main

main()
