"""`top`: a source reads `ScreenData`, the layout makes lines of it, and the app shows them."""
