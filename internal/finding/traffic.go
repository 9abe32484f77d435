package finding

// Direction says which side began a flow.
type Direction string

// The directions.
const (
	Outbound Direction = "outbound"
	Inbound  Direction = "inbound"
)

// NameSource says where a peer's name is from.
type NameSource string

// The sources of a name, best first.
const (
	// FromDNS is a name that the subject asked for, and was given the address for.
	FromDNS     NameSource = "dns"
	FromPod     NameSource = "pod"
	FromService NameSource = "service"
	// FromReverse is what the address's owner says of it.
	FromReverse NameSource = "reverse"
)

// Traffic is what one command of a subject exchanged with one peer in an interval.
type Traffic struct {
	Direction Direction `json:"direction"`
	// Transport is a name such as "tcp", or else the IP protocol's number.
	Transport string `json:"transport"`
	// Address is the peer's. Port is the server's: the peer's if outbound, and the subject's own if inbound.
	Address string `json:"address"`
	Port    uint16 `json:"port,omitempty"`
	PeerName
	Volume
}

// PeerName is what is known of an address.
type PeerName struct {
	// Name is a domain, or namespace/name for a pod or a Service.
	Name       string     `json:"name,omitempty"`
	NameSource NameSource `json:"nameSource,omitempty"`
	// Namespace goes with Pod or Service. They are set even where a DNS answer gave the name.
	Namespace string `json:"namespace,omitempty"`
	Pod       string `json:"pod,omitempty"`
	Service   string `json:"service,omitempty"`
	// NameError is why a lookup gave no answer.
	NameError string `json:"nameError,omitempty"`
}

// Volume is how much a subject sent and received. Bytes leave out the headers of IP, TCP and UDP.
type Volume struct {
	// Connections counts those, and the exchanges of datagrams, that were seen for the first time.
	Connections     uint64 `json:"connections"`
	BytesSent       uint64 `json:"bytesSent"`
	BytesReceived   uint64 `json:"bytesReceived"`
	PacketsSent     uint64 `json:"packetsSent"`
	PacketsReceived uint64 `json:"packetsReceived"`
}

// Add adds another volume.
func (v *Volume) Add(more Volume) {
	v.Connections += more.Connections
	v.BytesSent += more.BytesSent
	v.BytesReceived += more.BytesReceived
	v.PacketsSent += more.PacketsSent
	v.PacketsReceived += more.PacketsReceived
}
