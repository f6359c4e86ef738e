from a2a_proxy.cli import main

main()
