"""Problems, the policies fitted to them, and how well those do."""
