"""Learning what a table shows of its columns: formulas, groups, codes and listed values."""
