"""The same job done by Foreshock, Quix Streams and record-at-a-time Faust: python -m bench.peers --help"""
