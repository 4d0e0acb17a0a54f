from twinshot_cli.main import main

main()
