"""How many units a buffer stands for."""
