"""ResNet-8 on CIFAR-10 with a consistency checker, and the scripts that made them."""
