"""The models that HCL was published with: a small network over an encoder's utterance features."""
