"""Running failed work again: gather the facts, make a pure plan, then carry it out."""
