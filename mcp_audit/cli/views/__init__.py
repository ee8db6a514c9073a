"""What `log`, `show` and `stats` print. Text from the log is passed through `visible`, and never read as markup."""
