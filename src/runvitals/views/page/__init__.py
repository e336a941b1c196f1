"""The HTML report: series are worked out and thinned here, and `scripts/` only draws them."""
