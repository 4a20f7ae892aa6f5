from kitlock.cli.main import main

main()
