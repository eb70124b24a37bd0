from chromeball.cli import main

main()
