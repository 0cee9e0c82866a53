"""Linear and kernel maps between the features and the classifier."""
