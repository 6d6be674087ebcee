from mveb_sdk.cli.main import main

main()
