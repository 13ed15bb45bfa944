//! Opening sockets in a sandbox's own network. The guard enters it for that, and never needs the host's again.

use std::{
    fs::File,
    io::{self, IoSlice},
    mem::MaybeUninit,
    net::{IpAddr, TcpListener},
    os::{
        fd::{AsFd, AsRawFd, FromRawFd, OwnedFd},
        unix::net::UnixStream,
    },
};

use rustix::{
    io::Errno,
    net::{AddressFamily, SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketType, sendmsg},
    process::Pid,
    thread::{LinkNameSpaceType, move_into_link_name_space},
};

use super::preparations::{Listening, MAX_LISTENERS};

const LOOPBACK_INTERFACE: u32 = 1;

pub fn listen(sandbox: Pid, Listening { addresses, listeners, server }: &Listening) -> io::Result<()> {
    let server = UnixStream::connect(server)?;
    enter_network_of(sandbox)?;
    addresses.iter().try_for_each(|address| add_address(*address))?;
    let listeners: Vec<_> = listeners.iter().map(TcpListener::bind).collect::<Result<_, _>>()?;
    let descriptors = Vec::from_iter(listeners.iter().map(AsFd::as_fd));
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_LISTENERS))];
    let mut attached = SendAncillaryBuffer::new(&mut space);
    attached.push(SendAncillaryMessage::ScmRights(&descriptors));
    sendmsg(&server, &[IoSlice::new(&[0])], &mut attached, SendFlags::empty())?;
    Ok(())
}

fn enter_network_of(sandbox: Pid) -> io::Result<()> {
    let network = File::open(format!("/proc/{sandbox}/ns/net"))?;
    // The right to enter comes from the user namespace that owns it, which bubblewrap's process may have left by now.
    // SAFETY: this request takes no argument, and gives a new descriptor that nothing else owns.
    let owner = unsafe {
        match libc::ioctl(network.as_raw_fd(), libc::NS_GET_USERNS) {
            -1 => return Err(io::Error::last_os_error()),
            descriptor => OwnedFd::from_raw_fd(descriptor),
        }
    };
    match move_into_link_name_space(owner.as_fd(), Some(LinkNameSpaceType::User)) {
        // It is our own, as for root on a host without user namespaces.
        Ok(()) | Err(Errno::INVAL) => {}
        Err(error) => return Err(error.into()),
    }
    Ok(move_into_link_name_space(network.as_fd(), Some(LinkNameSpaceType::Network))?)
}

/// As `ip address add ADDRESS dev lo` does: see rtnetlink(7).
fn add_address(address: IpAddr) -> io::Result<()> {
    let (family, octets) = match address {
        IpAddr::V4(v4) => (libc::AF_INET, v4.octets().to_vec()),
        IpAddr::V6(v6) => (libc::AF_INET6, v6.octets().to_vec()),
    };
    let flags = (libc::NLM_F_REQUEST | libc::NLM_F_CREATE | libc::NLM_F_ACK) as u16;
    let prefix_bits = octets.len() as u8 * 8;
    let after_length: [&[u8]; 8] = [
        &libc::RTM_NEWADDR.to_ne_bytes(),
        &flags.to_ne_bytes(),
        &[0; 8],
        &[family as u8, prefix_bits, libc::IFA_F_NODAD as u8, libc::RT_SCOPE_UNIVERSE],
        &LOOPBACK_INTERFACE.to_ne_bytes(),
        &(4 + octets.len() as u16).to_ne_bytes(),
        &libc::IFA_LOCAL.to_ne_bytes(),
        &octets,
    ];
    let after_length = after_length.concat();
    let request = [&(4 + after_length.len() as u32).to_ne_bytes()[..], &after_length].concat();
    let kernel = rustix::net::socket(AddressFamily::NETLINK, SocketType::RAW, None)?;
    rustix::io::write(&kernel, &request)?;
    let mut answer = [0; 20];
    rustix::io::read(&kernel, &mut answer)?;
    let [.., a, b, c, d] = answer;
    match i32::from_ne_bytes([a, b, c, d]) {
        0 => Ok(()),
        code => Err(io::Error::from_raw_os_error(-code)),
    }
}
