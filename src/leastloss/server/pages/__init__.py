"""What the pages of `serve` and of the workbench share: the frame, the style, the script and its replies."""
