"""The models as a scikit-learn classifier and regressor."""
