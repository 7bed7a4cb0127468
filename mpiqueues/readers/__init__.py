"""The MQS host, one module for each reader, the arguments of calls, and the merge of what they find."""
