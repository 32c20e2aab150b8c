from bn_trainer.cli import main

main()
