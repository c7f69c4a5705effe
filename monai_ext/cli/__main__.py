from monai_ext.cli.main import main

main()
