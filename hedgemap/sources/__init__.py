"""Users' files to arrays on the run's grid."""
