"""The HTML report: series are worked out and thinned here, and `page.js` only draws them."""
