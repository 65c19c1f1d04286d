//! Which addresses are on the public internet, after IANA's special-purpose registries (RFC 6890).

use std::net::{IpAddr, Ipv4Addr};
use std::sync::LazyLock;

use ipnet::IpNet;

const SPECIAL: &str = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 \
    192.0.2.0/24 192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/3 \
    2001::/23 2001:db8::/32 2002::/16 3fff::/20";

/// Azure's host agent, the one cloud service of its kind outside the ranges above.
const AZURE_WIRE_SERVER: Ipv4Addr = Ipv4Addr::new(168, 63, 129, 16);

pub fn is_public(address: IpAddr) -> bool {
    static RANGES: LazyLock<Vec<IpNet>> =
        LazyLock::new(|| SPECIAL.split(' ').map(|range| range.parse().expect("a range")).collect());
    match address.to_canonical() {
        // NAT64 (RFC 6052) leads to the IPv4 address in its last 32 bits.
        IpAddr::V6(v6) if v6.segments()[..6] == [0x64, 0xff9b, 0, 0, 0, 0] => {
            is_public(Ipv4Addr::from_bits(v6.to_bits() as u32).into())
        }
        // Only 2000::/3 is global unicast.
        IpAddr::V6(v6) if v6.segments()[0] >> 13 != 1 => false,
        address => address != AZURE_WIRE_SERVER && !RANGES.iter().any(|range| range.contains(&address)),
    }
}

#[cfg(test)]
mod tests {
    use super::is_public;

    #[test]
    fn an_inside_address_is_not_public_in_any_form() {
        let inside = "127.0.0.1 0.0.0.0 10.1.2.3 172.31.255.255 192.168.0.1 169.254.169.254 100.100.100.200 224.0.0.1 \
            255.255.255.255 168.63.129.16 :: ::1 fe80::1 fd00:ec2::254 ff02::1 ::ffff:127.0.0.1 ::10.0.0.1 \
            64:ff9b::10.0.0.1 64:ff9b:1::1 2002:7f00:1:: 2001::1";
        for address in inside.split(' ') {
            assert!(!is_public(address.parse().unwrap()), "{address}");
        }
        for address in ["1.1.1.1", "172.32.0.1", "::ffff:8.8.8.8", "64:ff9b::8.8.8.8", "2606:4700::1"] {
            assert!(is_public(address.parse().unwrap()), "{address}");
        }
    }
}
