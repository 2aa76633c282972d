"""From a book to models: options, the holdout, fitting, figures and warnings."""
