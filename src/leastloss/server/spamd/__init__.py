"""SpamAssassin's spamd protocol, so that `spamc`, Exim and milters can ask a policy."""

from leastloss.server.spamd.options import SpamdOptions, check_policy
from leastloss.server.spamd.service import listening

__all__ = ["SpamdOptions", "check_policy", "listening"]
