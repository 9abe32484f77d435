package sink

import (
	"cmp"
	"fmt"

	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/text"
)

// readingFields gives the fields of every sensor, which are empty but for those of the record's own.
// As in [fields], a new one goes at the very end, whichever sensor's it is.
func readingFields(p finding.Particulars) (all []field) {
	group := func(present bool, fields ...field) {
		for _, f := range fields {
			if !present {
				f.value = ""
			}
			all = append(all, f)
		}
	}
	file := cmp.Or(p.File, &finding.FileChange{})
	group(p.File != nil,
		shown("fileChange", file.Change), shown("fileType", file.Type), shown("fileFrom", file.From),
		shown("fileSHA256Before", file.Before), shown("fileSHA256After", file.After),
		shown("fileModeBefore", file.ModeBefore), shown("fileModeAfter", file.ModeAfter),
		shown("fileOwnerBefore", file.OwnerBefore), shown("fileOwnerAfter", file.OwnerAfter),
		shown("fileFoundBy", file.FoundBy), field{name: "fileOperations", value: text.Words(file.Operations)},
		processes("fileOtherProcesses", file.Others), shown("fileEarlierProgram", file.EarlierProgram))

	t := cmp.Or(p.Traffic, &finding.Traffic{})
	group(p.Traffic != nil,
		shown("trafficDirection", t.Direction), shown("trafficTransport", t.Transport), shown("trafficAddress", t.Address), number("trafficPort", t.Port),
		shown("trafficName", t.Name), shown("trafficNameSource", t.NameSource), shown("trafficNamespace", t.Namespace),
		shown("trafficPod", t.Pod), shown("trafficService", t.Service), shown("trafficNameError", t.NameError),
		number("trafficConnections", t.Connections), number("trafficBytesSent", t.BytesSent), number("trafficBytesReceived", t.BytesReceived),
		number("trafficPacketsSent", t.PacketsSent), number("trafficPacketsReceived", t.PacketsReceived))

	m := cmp.Or(p.Malware, &finding.Infection{})
	group(p.Malware != nil,
		shown("malwareSignature", m.Signature), shown("malwareSHA256", m.SHA256), number("malwareSize", m.Size),
		number("malwareSignatureVersion", m.SignatureVersion), shown("malwareRunning", fmt.Sprint(m.Running)))

	s := cmp.Or(p.SBOM, &finding.Inventory{})
	group(p.SBOM != nil, shown("sbomDigest", s.Digest), shown("sbomName", s.Name), shown("sbomPhase", s.Phase), number("sbomPackages", s.Packages))
	return all
}
