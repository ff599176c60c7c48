"""How many units the scheduler could bind now, and what stops the rest."""
