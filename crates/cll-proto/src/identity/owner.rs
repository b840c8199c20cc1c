use std::net::IpAddr;

use cll_pki::Mac;

use crate::wire::handshake::Target;

/// A host and the addresses that it may use: this host, a certified peer or a legacy host.
pub(crate) trait AddressOwner {
    fn mac(&self) -> Mac;
    fn owns(&self, address: IpAddr) -> bool;
    fn is_router(&self) -> bool;

    fn is_target(&self, target: Target) -> bool {
        match target {
            Target::Mac(mac) => self.mac() == mac,
            Target::Address(address) => self.owns(address),
        }
    }
}
