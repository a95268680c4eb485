from perfmodel._cli import main

main()
