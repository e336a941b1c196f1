"""What the rules about memory share: holders, copied pages, and copies in ranks."""
