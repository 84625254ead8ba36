"""Terminal text, figures and pages. Plain data in."""
