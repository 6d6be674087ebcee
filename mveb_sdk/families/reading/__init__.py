"""From tables to classes, answers and judgements: the reading that several families share."""
