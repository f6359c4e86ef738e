"""`Trust-Context`: the handle by which an agent says which inbound call an outbound one serves."""
