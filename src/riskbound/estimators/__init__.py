"""The scikit-learn estimators: they train and calibrate, and leave scoring to `serving`."""
