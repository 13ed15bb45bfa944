"""Stores keys and memory with supyagent's own code."""

from datetime import UTC, datetime

from supyagent.core.config import ConfigManager
from supyagent.core.credentials import CredentialManager
from supyagent.core.memory import MemoryManager
from supyagent.core.workspace import create_goals_file
from supyagent.models.memory import EntityEdge, EntityNode

ConfigManager().set("OPENAI_API_KEY", "sk-stored-made-up")
ConfigManager().set("KEPT_KEY", "theirs-made-up")
CredentialManager().set("clerk", "CRM_KEY", "made \"up\" $HOME ${HOME} \\n 'é'\n#x")
CredentialManager().set("other", "CRM_KEY", "another-made-up")
create_goals_file("- Look after the customers")

now = datetime(2026, 3, 4, tzinfo=UTC)
memory = MemoryManager("clerk", llm=None)
acme = EntityNode(id="a", name="Acme", entity_type="Company", summary="Slow customers", created_at=now, updated_at=now)
memory.add_entity(acme)
for name, fact in [("b", "Acme pays in euros"), ("c", "Acme pays in marks")]:
    memory.add_edge(EntityEdge(id=name, source_id="a", target_id="a", relationship="pays", fact=fact, created_at=now))
memory.invalidate_edge("c")
