from hedgemap.cli import main

main()
