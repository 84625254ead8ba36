"""Attribution methods, their axioms, their audit, and the twins that defeat them."""
