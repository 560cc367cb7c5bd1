from alir.cli import main

main()
