"""Who may use the spamd port, for what, and with which policies."""

from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network

from leastloss.explain.verdict import SpamTerms, ham_state
from leastloss.policy.mail import mail_columns
from leastloss.training.fitted import FittedPolicy
from leastloss.utils import InputError, find


@dataclass(frozen=True)
class SpamdOptions:
    """The settings of the spamd port."""

    networks: tuple[IPv4Network | IPv6Network, ...] = ()
    """Where clients may be. With none, they must be on loopback."""
    tell: bool = False
    """Whether clients may teach the policy."""
    states: tuple[str, ...] = ()
    actions: tuple[str, ...] = ()
    """The states that are spam and the actions that flag it, as far as the user has named them."""

    @classmethod
    def of(
        cls, host: str, allow: Sequence[str], tell: bool, states: Sequence[str] = (), actions: Sequence[str] = ()
    ) -> "SpamdOptions":
        """Return the settings for a port on this address. The protocol has no password, so others need a list."""
        if not allow and host != "localhost" and not cls().allows(host):
            raise InputError(
                "missing",
                "The spamd port has no password, and {host!r} is not a loopback address. "
                "Name each network that may use it, as in --spamd-allow 192.0.2.0/24.",
            ).format(host=host)
        return cls(tuple(map(_network, allow)), tell, tuple(states), tuple(actions))

    def allows(self, host: str) -> bool:
        """Return whether a client at this address may connect."""
        try:
            address = ip_address(host)
        except ValueError:
            return False
        address = getattr(address, "ipv4_mapped", None) or address
        return any(address in network for network in self.networks) if self.networks else address.is_loopback

    def terms(self, policy: FittedPolicy) -> SpamTerms:
        return SpamTerms.of(policy, self.states, self.actions)

    def state(self, policy: FittedPolicy, is_spam: bool) -> str | None:
        """Return the state under which to learn a message, or None if that is in doubt. Spam is the first one named."""
        terms = self.terms(policy)
        if not is_spam:
            return ham_state(policy, terms)
        return find(self.states[0], policy.states) if self.states else policy.states[terms.states.argmax()]


def check_policy(policy: FittedPolicy, options: SpamdOptions) -> None:
    """Refuse a policy that cannot filter mail, or cannot be taught though the options say that it may be."""
    policy.problem.check_has_no_numbers("--spamd")
    mail_columns(policy)
    options.terms(policy)
    if options.tell and policy.memory is None:
        raise InputError(
            "unsupported",
            '{source} cannot be taught: only a "naive" policy without [tests] can. Fit one, or leave out --spamd-tell.',
        ).format(source=policy.problem.source)
    if options.tell and options.state(policy, is_spam=False) is None:
        raise InputError(
            "ambiguous",
            '{source} has several states that are not spam. Call one of them "ham", or leave out --spamd-tell.',
        ).format(source=policy.problem.source)


def _network(text: str) -> IPv4Network | IPv6Network:
    try:
        return ip_network(text)
    except ValueError:
        raise InputError(
            "bad_value", "--spamd-allow is {text!r}. Give an address, or a network such as 192.0.2.0/24."
        ).format(text=text) from None
