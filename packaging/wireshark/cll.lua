-- Wireshark's view of CLL frames and beacons. docs/protocol.md and docs/beacons.md have the layouts.
-- It verifies nothing: whatever it shows may be forged.

local ETHERTYPE, BEACON_PORT, DATAGRAM_PORT, VERSION = 0x07d0, 7208, 7209, 1
local TAG_LEN, HASH_LEN = 16, 32
-- A sealed frame can hold a handshake. Nothing honest goes deeper than this.
local MAX_DEPTH = 3

local cll = Proto("cll", "Cryptographic Link Layer")
cll.prefs.auth_only = Pref.bool("Sealed frames use auth-only", false,
    "Dissect the content of sealed frames. Under any other cipher it is noise.")

local KINDS = {
    "Sealed", "Request", "Reply", "Confirm", "Acknowledge", "Close", "Alert", "Solved",
    "Credential", "Who are you", "Manifest", "Part", "DHCP from client", "DHCP from server",
    "Inventory", "Fetch", "Chunk", "Compressed",
    "Solicitation", "Advertisement", "KEM key", "KEM ciphertext", "Unreachable",
    "Enrolment", "UDP probe", "UDP answer",
    [32] = "Beacon", [33] = "Beacon certificate", [34] = "Beacon header", [35] = "Beacon part",
    [36] = "Beacon request",
}
for kind = 37, 47 do KINDS[kind] = "Beacon, reserved" end
local CIPHERS = { [0] = "auth-only", "aes128-gcm", "aes256-gcm", "chacha20-poly1305" }
local EXTENSIONS = { "Lease", "Claimed address", "Compression", "Clock", "Features" }

local fields = {}
local function field(type, name, label, ...)
    fields[name] = ProtoField[type]("cll." .. name, label, ...)
end
field("uint8", "version", "Version")
field("uint8", "kind", "Kind", base.DEC, KINDS)
field("uint16", "length", "Length")
field("bytes", "padding", "Padding")
field("bytes", "data", "Data")
field("uint32", "key_id", "Key id", base.HEX)
field("uint32", "counter", "Counter")
field("bytes", "ciphertext", "Ciphertext")
field("bytes", "tag", "Tag")
field("ether", "addressee", "Addressee")
field("ipv4", "target.ipv4", "Target")
field("ipv6", "target.ipv6", "Target")
field("absolute_time", "timestamp", "Timestamp", base.UTC)
field("absolute_time", "not_after", "Valid until", base.UTC)
field("bytes", "request_hash", "Hash of the request")
field("bytes", "key_share", "Key share")
field("uint8", "cipher", "Preferred cipher", base.DEC, CIPHERS)
field("uint8", "accepted_ciphers", "Accepted ciphers, a bit each", base.HEX)
field("uint32", "lifetime", "Lifetime of the keys in seconds")
field("bytes", "certificate", "Certificate")
field("uint16", "extension", "Extension", base.DEC, EXTENSIONS)
field("bool", "features.hybrid_keys", "Offers hybrid keys", 8, nil, 1)
field("bool", "features.udp", "Takes UDP", 8, nil, 2)
field("uint16", "features.link_mtu", "MTU of the link")
field("bytes", "features.lan", "LAN id")
field("uint32", "features.epoch", "Epoch", base.HEX)
field("ipv4", "address", "Address")
field("bytes", "signature", "Signature")
field("uint8", "copies", "Copies demanded")
field("bytes", "solution", "Solution")
field("bytes", "credential_id", "Credential")
field("bytes", "hash", "Hash of a part")
field("ether", "group", "Group")
field("bytes", "dhcp.master", "Master key")
field("bytes", "dhcp.key", "Fingerprint of the client's key")
field("bytes", "dhcp.salt", "Salt")
field("bool", "list.wants_answer", "Wants an answer", 8, nil, 1)
field("bytes", "list.issuer", "Issuer")
field("uint64", "list.number", "List number")
field("uint32", "list.length", "List length")
field("uint16", "list.chunk_length", "Chunk length")
field("uint32", "list.chunk", "Chunk number")
field("uint64", "list.wanted", "Chunks wanted, a bit each", base.HEX)
field("bytes", "beacon.series", "Series")
field("uint32", "beacon.index", "Index")
field("bytes", "beacon.value", "Value")
field("bytes", "beacon.nonce", "Nonce")
field("bytes", "beacon.signer", "Signer")
field("absolute_time", "beacon.start", "Start", base.UTC)
field("uint32", "beacon.period", "Period in milliseconds")
field("uint32", "beacon.first", "First index")
field("uint32", "beacon.last", "Last index")
field("bytes", "beacon.part", "Name of the part")
field("bytes", "beacon.fingerprint", "Fingerprint")
field("uint8", "beacon.wanted", "Wanted", base.DEC, KINDS)
cll.fields = fields

local short = ProtoExpert.new("cll.short", "The message is cut short",
    expert.group.MALFORMED, expert.severity.ERROR)
local unknown = ProtoExpert.new("cll.unknown", "The version or kind is not known here",
    expert.group.UNDECODED, expert.severity.WARN)
cll.experts = { short, unknown }

local x509 = DissectorTable.get("media_type"):get_dissector("application/pkix-cert")
local ethertypes = DissectorTable.get("ethertype")

-- Takes fields off the front of a part of the frame, and throws CUT_SHORT at its end.
local Reader, CUT_SHORT = {}, {}
Reader.__index = Reader

function Reader:left() return self.stop - self.at end

function Reader:take(len)
    if len < 0 or len > self:left() then error(CUT_SHORT) end
    self.at = self.at + len
    return self.tvb(self.at - len, len)
end

-- Shows the next `len` bytes, or all that are left.
function Reader:show(name, len)
    len = len or self:left()
    if len == 0 then return end
    local range = self:take(len)
    return range, self.tree:add(fields[name], range)
end

function Reader:show_each(name, len)
    while self:left() > 0 do self:show(name, len) end
end

function Reader:show_time(name, per_second)
    local range = self:take(8)
    local count = range:uint64()
    local nanoseconds = (count % per_second):tonumber() * (1e9 / per_second)
    local seconds = math.min((count / per_second):tonumber(), 2 ^ 40)
    self.tree:add(fields[name], range, NSTime.new(seconds, nanoseconds))
end

-- A reader of what follows a 16-bit length, as far as that was captured.
function Reader:counted(tree)
    local len = self:take(2):uint()
    if len > self:left() then self.tree:add_proto_expert_info(short) end
    local inner = { at = self.at, stop = math.min(self.at + len, self.stop), tree = tree }
    self.at = inner.stop
    return setmetatable(inner, { __index = self })
end

-- Wireshark's dissectors mark bad input themselves, and then throw.
local function hand_over(dissector, range, pinfo, tree)
    pcall(dissector.call, dissector, range:tvb(), pinfo, tree)
end

function Reader:show_certificate()
    local range, item = self:show("certificate")
    if not range then return end
    local protocol, info = tostring(self.pinfo.cols.protocol), tostring(self.pinfo.cols.info)
    hand_over(x509, range, self.pinfo, item)
    self.pinfo.cols.protocol, self.pinfo.cols.info = protocol, info
end

local bodies, show_message = {}, nil

-- An EtherType and its payload.
function Reader:show_content(len)
    local content = setmetatable({ at = self.at, stop = self.at + len }, { __index = self })
    self:take(len)
    local ethertype = content:take(2):uint()
    if ethertype == ETHERTYPE then return show_message(content) end
    local dissector = ethertypes:get_dissector(ethertype)
    if not dissector or content:left() == 0 then return content:show("data") end
    hand_over(dissector, content:take(content:left()), self.pinfo, self.root)
end

local function show_extensions(all)
    while all:left() > 0 do
        local kind, item = all:show("extension", 2)
        local value, name = all:counted(item), EXTENSIONS[kind:uint()]
        if name == "Lease" then
            value:show("address", 4)
            value:show_time("not_after", 1)
            value:counted():show("data") -- its own extensions, of which none is defined
            value:counted():show("signature")
            value:show_certificate()
        elseif name == "Claimed address" then
            value:show("address", 4)
        elseif name == "Clock" then
            value:show_time("timestamp", 1e6)
        elseif name == "Features" then
            value.tree:add(fields["features.udp"], (value:show("features.hybrid_keys", 1)))
            value:show("features.link_mtu", 2)
            value:show("features.lan", 8)
            value:show("features.epoch", 4)
        end
        value:show("data")
    end
end

local function show_terms(body)
    body:show("key_share", 32)
    body:show("key_id", 4)
    body:show("cipher", 1)
    body:show("accepted_ciphers", 1)
    body:show("lifetime", 4)
    body:counted():show_certificate()
    show_extensions(body:counted())
    body:counted():show("signature")
end

local function show_edition(body)
    body:show("list.issuer", 8)
    body:show("list.number", 8)
    body:show("list.length", 4)
end

bodies["Sealed"] = function(body)
    body:show("key_id", 4)
    body:show("counter", 4)
    if cll.prefs.auth_only then
        body:show_content(body:left() - TAG_LEN)
    else
        body:show("ciphertext", body:left() - TAG_LEN)
    end
    body:show("tag", TAG_LEN)
end

bodies["Request"] = function(body)
    local wanted, address = body:show("addressee", 6):ether(), body:take(16)
    if address(0, 12):bytes():tohex() == "00000000000000000000FFFF" then
        wanted = address(12):ipv4()
        body.tree:add(fields["target.ipv4"], address(12))
    elseif address:bytes():tohex():find("[^0]") then
        wanted = address:ipv6()
        body.tree:add(fields["target.ipv6"], address)
    end
    body.pinfo.cols.info:append(" for " .. tostring(wanted))
    body:show_time("timestamp", 1e6)
    show_terms(body)
end

bodies["Reply"] = function(body)
    body.pinfo.cols.info:append(" to " .. tostring(body:show("addressee", 6):ether()))
    body:show("request_hash", HASH_LEN)
    show_terms(body)
end

bodies["Solicitation"] = function(body)
    while body:left() > 0 do
        local len = body:take(1):uint()
        if len ~= 4 and len ~= 16 then return end
        body:show(len == 4 and "target.ipv4" or "target.ipv6", len)
    end
end
bodies["Advertisement"] = bodies["Solicitation"]

bodies["KEM key"] = function(body)
    body:show("key_id", 4)
    body:show("ciphertext", body:left() - TAG_LEN)
    body:show("tag", TAG_LEN)
end
bodies["KEM ciphertext"] = bodies["KEM key"]

bodies["Unreachable"] = function(body)
    if body:left() == 0 then return end -- the sealed message has no body
    body:show("addressee", 6)
    show_message(setmetatable({ at = body.at }, { __index = body }))
    body:take(body:left())
end

bodies["Enrolment"] = function(body) body:take(body:left()) end

bodies["Alert"] = function(body) body:show("copies", 1) end

bodies["Solved"] = function(body)
    show_message(body:counted())
    bodies["Beacon"](body)
    body:show("solution")
end

bodies["Credential"] = function(body)
    body:counted():show_certificate()
    show_extensions(body)
end

bodies["Who are you"] = function(body) body:show("addressee", 6) end

bodies["Manifest"] = function(body)
    body:show("credential_id", 16)
    body:show_time("timestamp", 1e6)
    body:counted():show_each("hash", HASH_LEN)
    body:show("signature")
end

bodies["Part"] = function(body)
    body:show("group", 6)
    body:show_content(body:left())
end

bodies["DHCP from server"] = function(body)
    body:show("dhcp.salt", 16)
    body:show("ciphertext", body:left() - TAG_LEN)
    body:show("tag", TAG_LEN)
end

bodies["DHCP from client"] = function(body)
    body:show("dhcp.master", 4)
    body:show("dhcp.key", HASH_LEN)
    body:show_time("not_after", 1)
    bodies["DHCP from server"](body)
end

bodies["Inventory"] = function(body)
    body:show("list.wants_answer", 1)
    while body:left() > 0 do show_edition(body) end
end

bodies["Fetch"] = function(body)
    show_edition(body)
    body:show("list.chunk_length", 2)
    body:show("list.chunk", 4)
    body:show("list.wanted", 8)
end

bodies["Chunk"] = function(body)
    show_edition(body)
    body:show("list.chunk", 4)
end

bodies["Beacon"] = function(body)
    body:show("beacon.series", 4)
    body:show("beacon.index", 4)
    body:show("beacon.value", 32)
end

bodies["Beacon certificate"] = function(body)
    body:show("beacon.nonce", 8)
    body:show_certificate()
end

bodies["Beacon header"] = function(body)
    body:show("beacon.nonce", 8)
    body:show("beacon.signer", 8)
    body:show("beacon.series", 4)
    body:show_time("beacon.start", 1e3)
    body:show("beacon.period", 4)
    body:show("beacon.first", 4)
    body:show("beacon.last", 4)
    body:counted():show("signature")
    body:show_each("hash", HASH_LEN)
end

bodies["Beacon part"] = function(body)
    body:show("beacon.part", 5)
    body:show_each("beacon.fingerprint", HASH_LEN)
end

bodies["Beacon request"] = function(body)
    body:show("beacon.wanted", 1)
    body:show("beacon.part")
end

function show_message(message)
    local header = message:take(4)
    message.at, message.depth = message.at - 4, message.depth + 1
    message.tree = message.tree:add(cll, message.tvb(message.at, message:left()))
    local version, kind = message:show("version", 1):uint(), message:show("kind", 1):uint()
    local name = version == VERSION and message.depth <= MAX_DEPTH and KINDS[kind]
    message.pinfo.cols.info:append((message.depth > 1 and ": " or "") .. (name or "Unknown"))
    if not name then
        message.tree:add_proto_expert_info(unknown)
        return message:show("data")
    end
    message.tree:append_text(", " .. name)
    message.tree:add(fields.length, header(2))
    local body = message:counted()
    if bodies[name] then bodies[name](body) end
    body:show("data")
    message:show("padding")
end

function cll.dissector(tvb, pinfo, tree)
    pinfo.cols.protocol, pinfo.cols.info = "CLL", ""
    local frame = { tvb = tvb, pinfo = pinfo, root = tree, tree = tree, depth = 0 }
    frame.at, frame.stop = 0, tvb:len()
    local is_whole, fault = pcall(show_message, setmetatable(frame, Reader))
    if fault == CUT_SHORT then
        (frame.depth > 0 and frame.tree or tree:add(cll)):add_proto_expert_info(short)
    elseif not is_whole then
        error(fault)
    end
    return tvb:len()
end

-- The MAC in a certificate is an OCTET STRING, in a kind of name that Wireshark 4.0 does not know.
local mac_name = Proto("cll_mac", "MAC address in a certificate")
local certified_mac = ProtoField.ether("cll_mac.address", "MAC address")
mac_name.fields = { certified_mac }

function mac_name.dissector(tvb, _, tree)
    if tvb:len() < 8 or tvb(0, 2):uint() ~= 0x0406 then return 0 end
    tree:add(certified_mac, tvb(2, 6))
    return 8
end

DissectorTable.get("ber.oid"):add("1.3.6.1.5.5.7.8.12", mac_name)
ethertypes:add(ETHERTYPE, cll)
DissectorTable.get("udp.port"):add(BEACON_PORT, cll)
DissectorTable.get("udp.port"):add(DATAGRAM_PORT, Dissector.get("eth_withoutfcs"))
